package host

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

var errNotTraced = errors.New("cannot trace a process")

// syscallInfo is the kernel's ptrace_syscall_info. On entry, values has the call's number
// and its arguments. On exit, it starts with the result.
type syscallInfo struct {
	op     uint8
	_      [23]byte
	values [8]uint64
}

// runAndKill runs this binary, and sends it SIGKILL when its first thread returns from
// the given number of system calls that have changed something below dir.
func runAndKill(attributes *os.ProcAttr, dir string, changes int) (killed bool, err error) {
	// A tracer is a thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	attributes.Sys = &syscall.SysProcAttr{Ptrace: true}
	child, err := os.StartProcess("/proc/self/exe", []string{"agent"}, attributes)
	if err != nil {
		return false, fmt.Errorf("%w: %w", errNotTraced, err)
	}
	defer func() { _ = child.Release() }()

	var status unix.WaitStatus
	var info syscallInfo
	for started, changing := false, false; ; started = true {
		if _, err := unix.Wait4(child.Pid, &status, unix.WALL, nil); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return false, err
		}
		signal := 0
		switch {
		case status.Exited() && status.ExitStatus() == 0 || status.Signaled() && killed:
			return killed, err
		case !status.Stopped():
			return false, fmt.Errorf("the agent ended with the status %#x", uint32(status))
		case !started:
			err = unix.PtraceSetOptions(child.Pid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL)
		case status.StopSignal() != unix.SIGTRAP|0x80:
			signal = int(status.StopSignal())
		default:
			_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(child.Pid), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
			switch {
			case errno != 0:
				err = fmt.Errorf("%w: %w", errNotTraced, errno)
			case info.op == unix.PTRACE_SYSCALL_INFO_ENTRY:
				changing = changesFiles(child.Pid, info.values, dir)
			case changing && int64(info.values[0]) >= 0:
				changes--
			}
		}
		if changes == 0 || err != nil {
			killed = child.Kill() == nil
			continue
		}
		// This fails only if the process has just ended, which the next wait shows.
		_ = unix.PtraceSyscall(child.Pid, signal)
	}
}

// changesFiles covers the calls that Go makes on 64-bit machines.
func changesFiles(pid int, call [8]uint64, dir string) bool {
	switch call[0] {
	case unix.SYS_MKDIRAT, unix.SYS_UNLINKAT, unix.SYS_LINKAT, unix.SYS_SYMLINKAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_FTRUNCATE, unix.SYS_COPY_FILE_RANGE,
		unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_LSETXATTR, unix.SYS_LREMOVEXATTR:
		return true
	case unix.SYS_OPENAT:
		return call[3]&(unix.O_CREAT|unix.O_TRUNC) != 0
	case unix.SYS_WRITE:
		target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, call[1]))
		return strings.HasPrefix(target, dir)
	}
	return false
}
