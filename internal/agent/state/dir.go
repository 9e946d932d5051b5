package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"nodeconfig.dev/nodeconfig/internal/agent/atomicfile"
)

const formatVersion = 1

// envelope is the content of every file in a Dir.
type envelope struct {
	Version int `json:"version"`
	// SHA256 is the digest of Data without white space.
	SHA256 string          `json:"sha256"`
	Data   json.RawMessage `json:"data"`
}

// Files in a Dir that are about the commands of its handler.
const (
	// PIDFile identifies the command that is running.
	PIDFile = "command.pid"
	// PrivateLog has the output of the last failed command that was given a secret.
	PrivateLog = "command.log"
)

// Dir is the state directory of one component.
type Dir struct {
	path string
	lock *os.File
}

// Open creates the component's directory under root, and locks it against other
// agents until Close or the end of the process.
func Open(root, component string) (*Dir, error) {
	path, err := filepath.Abs(filepath.Join(root, component))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("%w; give --state-dir a directory that the agent may write to", err)
	}
	// Locking the directory itself needs no space, so it works on a full disk.
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := tryLock(lock); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock %s: %w; stop the other agent that uses it, or give each its own --state-dir", path, err), lock.Close())
	}
	return &Dir{path: path, lock: lock}, nil
}

// Close releases the lock.
func (d *Dir) Close() error { return d.lock.Close() }

// Component returns the name of the component.
func (d *Dir) Component() string { return filepath.Base(d.path) }

// Has reports whether a file exists.
func (d *Dir) Has(name string) bool {
	_, err := os.Stat(d.Path(name))
	return err == nil
}

// Path returns the path of a file in the directory.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// Read decodes a file into value. A file that does not exist leaves value as it is.
func (d *Dir) Read(name string, value any) error {
	data, err := os.ReadFile(d.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = decode(data, value)
	}
	if err != nil {
		return fmt.Errorf("cannot use %s: %w; restore a good copy, or delete the file to start with empty state", d.Path(name), err)
	}
	return nil
}

// Write replaces a file with value, and returns once that is durable.
func (d *Dir) Write(name string, value any) error {
	data, err := marshal(value)
	if err != nil {
		return err
	}
	file, err := marshal(envelope{Version: formatVersion, SHA256: digest(data), Data: data})
	if err != nil {
		return err
	}
	return atomicfile.Write(d.Path(name), append(file, '\n'))
}

// Remove deletes a file, if it exists.
func (d *Dir) Remove(name string) error { return atomicfile.Remove(d.Path(name)) }

// decode's errors may be logged, because they never quote the configs in the file.
func decode(file []byte, value any) error {
	var outer envelope
	if json.Unmarshal(file, &outer) != nil || outer.Version < 1 {
		return errors.New("it is truncated or is not a state file")
	}
	if outer.Version > formatVersion {
		return fmt.Errorf("a newer agent wrote it in format %d, and this one reads up to format %d", outer.Version, formatVersion)
	}
	var data bytes.Buffer
	if json.Compact(&data, outer.Data) != nil || digest(data.Bytes()) != outer.SHA256 {
		return errors.New("its checksum does not match")
	}
	if json.Unmarshal(data.Bytes(), value) != nil {
		return errors.New("it contains another kind of state")
	}
	return nil
}

// marshal leaves embedded JSON as it is, so that a handler gets the same bytes
// from disk as it got from the server.
func marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
