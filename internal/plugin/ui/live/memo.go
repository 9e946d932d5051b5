package live

import (
	"maps"
	"sync"
	"time"
)

// memoLifetime is how long an answer that nobody asks for is kept.
const memoLifetime = 2 * time.Minute

// memo keeps, by node, the answers to a read that no watch can replace. It reads in
// the background, so that a slow read holds up no view.
type memo[T any] struct {
	// mu guards entries, and their fields.
	mu      sync.Mutex
	entries map[string]*memoEntry[T]
}

type memoEntry[T any] struct {
	answer  *T
	version string
	readAt  time.Time
	reading bool
}

// get returns the latest answer, or nil before the first. It starts a read if the answer is
// for another version or older than maxAge, and calls done once the new one is there.
func (m *memo[T]) get(node, version string, maxAge time.Duration, read func() *T, done func()) *T {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.entries, func(_ string, e *memoEntry[T]) bool { return !e.reading && time.Since(e.readAt) > memoLifetime })
	if m.entries == nil {
		m.entries = map[string]*memoEntry[T]{}
	}
	e := m.entries[node]
	if e == nil {
		e = &memoEntry[T]{}
		m.entries[node] = e
	}
	if !e.reading && (e.answer == nil || e.version != version || time.Since(e.readAt) > maxAge) {
		e.reading = true
		go func() {
			answer := read()
			m.mu.Lock()
			*e = memoEntry[T]{answer: answer, version: version, readAt: time.Now()}
			m.mu.Unlock()
			done()
		}()
	}
	return e.answer
}
