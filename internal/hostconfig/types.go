package hostconfig

import (
	"io/fs"
	"time"
)

// Inputs is what a rendering needs besides the config.
type Inputs struct {
	NodeName, Component string
	// Secrets has the value of each name in spec.secrets.
	Secrets map[string][]byte
}

// Host is a valid config with every file rendered. Each list is sorted by path or name.
type Host struct {
	// Files includes those that are generated for sysctls, modules and drop-ins.
	Files       []File
	Directories []Directory
	Sysctls     []Sysctl
	Modules     []Module
	Units       []Unit
	Checks      []Check
}

// Handling is what every resource has.
type Handling struct {
	// Observe makes the agent report differences and change nothing.
	Observe  bool
	OnChange OnChange
}

// OnChange is what must follow a change of a resource.
type OnChange struct {
	// Restart and Reload are full names of units.
	Restart, Reload []string
	// Run is a program, by its absolute path, and its arguments.
	Run        []string
	Disruption Disruption
}

// Disruption is what a change does to the node's workloads. It is empty for none.
type Disruption string

// The disruptions that need a permit.
const (
	Drain  Disruption = "Drain"
	Reboot Disruption = "Reboot"
)

// Attributes are the stated mode and owners. Whatever is not stated is kept.
type Attributes struct {
	// Mode may have fs.ModeSetuid, fs.ModeSetgid and fs.ModeSticky.
	Mode *fs.FileMode
	// Owner and Group are names or numbers, or empty.
	Owner, Group string
}

// Purpose says why a file exists.
type Purpose string

// A config names a file itself, or the file is generated for other resources.
const (
	Named      Purpose = ""
	ForSysctls Purpose = "sysctls"
	ForModules Purpose = "modules"
	ForUnit    Purpose = "unit"
)

// File is a regular file, unless it has Symlink or Absent.
type File struct {
	// Path is absolute and clean.
	Path    string
	Content []byte
	Symlink string
	Absent  bool
	Attributes
	// Validate is a program, by its absolute path, and its arguments, in which {file} is not yet replaced.
	Validate   []string
	UsesSecret bool
	Purpose    Purpose
	Handling
}

// Directory is a directory that must exist.
type Directory struct {
	Path string
	// Prune removes everything below it that the config does not name.
	Prune bool
	Attributes
	Handling
}

// Sysctl is a kernel parameter.
type Sysctl struct {
	// Name has dots between its parts. Path is the same, relative to /proc/sys.
	Name, Path string
	Value      string
	Handling
}

// Module is a kernel module that is loaded, or else Blocked.
type Module struct {
	// Name has underscores in place of hyphens, as the kernel writes it.
	Name    string
	Blocked bool
	Options map[string]string
	Handling
}

// Unit is a systemd unit. Its drop-ins are among the files.
type Unit struct {
	Name string
	// Enabled and Running are nil if they are not stated.
	Enabled, Running *bool
	Handling
}

// Check is a health check. It has exactly one kind, and its defaults are the agent's.
type Check struct {
	Name        string
	APIServer   bool
	TCPAddress  string
	HTTPURL     string
	InterfaceUp []string
	// Command is a program, by its absolute path, and its arguments.
	Command    []string
	UnitActive string

	Timeout, RetryInterval time.Duration
	Retries                *int
}
