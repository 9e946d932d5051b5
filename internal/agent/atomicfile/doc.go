// Package atomicfile replaces files so that a kill or a power cut leaves the old
// content or the new. It may import only the standard library.
//
// It differs from renameio in two ways that the agent's state needs. First, it syncs
// the directory, because the record of a change must be on disk before the change
// starts. Second, the temporary file has a fixed name, so repeated kills leave at most
// one file behind. As a result, a path may have only one writer at a time.
package atomicfile
