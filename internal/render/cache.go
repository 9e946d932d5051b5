package render

import (
	"container/list"
	"crypto/sha256"
	"strconv"
	"sync"
	"unique"
	"unsafe"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

const (
	maxCacheBytes = 64 << 20
	// entryOverhead is about the memory of an entry, without its texts.
	entryOverhead = 500
	// chunkOverhead is about the memory for interning and counting one text.
	chunkOverhead = 200
)

// Cache renders once for all nodes with equal inputs: the same revisions, and the
// same values of their expressions. It also remembers which subtrees have passed
// a schema, so that for each node it checks little more than that node's own
// values. It is safe for concurrent use, and holds about 64 MiB at most.
type Cache struct {
	maxBytes int

	// mu guards the fields below. It is never held while rendering.
	mu      sync.Mutex
	entries map[cacheKey]*list.Element
	// recent holds a *cacheEntry for each key, the last used first.
	recent list.List
	// chunks counts the references that the results make to each interned text,
	// so that bytes includes it once.
	chunks map[unique.Handle[string]]int
	bytes  int
}

// cacheKey has either inputs, for a Result, or the other two, for a subtree.
type cacheKey struct {
	inputs         [sha256.Size]byte
	schemaID, text string
}

type cacheEntry struct {
	key    cacheKey
	bytes  int
	result *Result
	// expressionWork is the part of the result's cost that its expressions took.
	expressionWork uint64
	subtree        conformed
}

// NewCache returns an empty cache.
func NewCache() *Cache {
	return &Cache{maxBytes: maxCacheBytes, entries: map[cacheKey]*list.Element{}, chunks: map[unique.Handle[string]]int{}}
}

// Render returns what the function Render does. A hit costs only the evaluation
// of the expressions.
func (c *Cache) Render(sources []*Source, node *Node) *Result {
	in := evaluate(sources, node)
	key := cacheKey{inputs: in.digest()}
	entry := c.get(key)
	if entry == nil {
		result := in.render(c, nil).result
		entry = c.add(&cacheEntry{key: key, bytes: result.size(), result: result, expressionWork: in.work})
	}
	if entry.expressionWork == in.work {
		return entry.result
	}
	// This node needed a different amount of work for the same values.
	result := *entry.result
	result.Cost.Work = result.Cost.Work - entry.expressionWork + in.work
	return &result
}

// digest hashes the inputs. A zero byte separates them, because neither canonical
// JSON nor a name can contain one.
func (in *inputs) digest() [sha256.Size]byte {
	var buffer [1024]byte
	data := append(strconv.AppendInt(buffer[:0], int64(len(in.sources)), 10), 0)
	for _, s := range in.sources {
		data = append(append(append(data, s.digest[:]...), s.Name...), 0)
		if s.missing {
			data = append(append(data, s.Revision...), 0)
		}
	}
	if in.err != nil {
		// Whether any expression ran decides Cost.Bytes.
		data = strconv.AppendBool(append(data, '!'), in.values != nil)
		return sha256.Sum256(append(data, in.err.Error()...))
	}
	for i, values := range in.values {
		for j, v := range values {
			if v != nil && in.sources[i].expressions[j].constant == nil {
				data = append(data, v.text...)
			}
			data = append(data, 0)
		}
	}
	return sha256.Sum256(data)
}

func (r *Result) size() int {
	size := r.Config.OwnBytes() + r.Secrets.size() + len(r.Message) + len(r.Summary) + len(r.Sources)*int(unsafe.Sizeof(nodeconfigv1alpha1.Source{}))
	for _, conflict := range r.Conflicts {
		size += int(unsafe.Sizeof(conflict)) + len(conflict.Path)
	}
	return size
}

// size counts shared subtrees in full: the cache may be the last to hold them.
func (v *value) size() int {
	size := v.shallowSize()
	for _, m := range v.members {
		size += len(m.key) + m.value.size()
	}
	return size
}

func (v *value) shallowSize() int {
	return int(unsafe.Sizeof(*v)) + len(v.text) + len(v.members)*int(unsafe.Sizeof(member{}))
}

func (c *Cache) subtree(s *schema, v *value) (conformed, bool) {
	if entry := c.get(cacheKey{schemaID: s.id, text: v.text}); entry != nil {
		return entry.subtree, true
	}
	return conformed{}, false
}

func (c *Cache) addSubtree(s *schema, v *value, outcome conformed) {
	c.add(&cacheEntry{key: cacheKey{schemaID: s.id, text: v.text}, bytes: len(v.text) + outcome.value.size(), subtree: outcome})
}

func (c *Cache) get(key cacheKey) *cacheEntry {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, found := c.entries[key]
	if !found {
		return nil
	}
	c.recent.MoveToFront(element)
	return element.Value.(*cacheEntry)
}

// add returns the entry that holds the key now. If two callers raced, that is
// the first one's, so that they still share one Result.
func (c *Cache) add(entry *cacheEntry) *cacheEntry {
	entry.bytes += entryOverhead
	c.mu.Lock()
	defer c.mu.Unlock()
	if element, found := c.entries[entry.key]; found {
		return element.Value.(*cacheEntry)
	}
	c.entries[entry.key] = c.recent.PushFront(entry)
	c.bytes += entry.bytes
	c.countChunks(entry.result, 1)
	for c.bytes > c.maxBytes {
		oldest := c.recent.Remove(c.recent.Back()).(*cacheEntry)
		delete(c.entries, oldest.key)
		c.bytes -= oldest.bytes
		c.countChunks(oldest.result, -1)
	}
	return entry
}

// countChunks adds change to the count of each chunk of result, which may be nil.
func (c *Cache) countChunks(result *Result, change int) {
	if result == nil {
		return
	}
	for _, chunk := range result.Config.chunks {
		size := len(chunk.text.Value()) + chunkOverhead
		if c.chunks[chunk.text] == 0 {
			c.bytes += size
		}
		c.chunks[chunk.text] += change
		if c.chunks[chunk.text] == 0 {
			c.bytes -= size
			delete(c.chunks, chunk.text)
		}
	}
}
