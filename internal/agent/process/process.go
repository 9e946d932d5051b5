package process

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const (
	// MaxOutput is how much of a command's standard output is kept.
	MaxOutput = 256 << 10
	// maxExcerpt is how much of the end of its output is quoted in an error.
	maxExcerpt = 500
	// pipeGrace bounds the wait for a daemon that a command has started, and that
	// keeps the command's output open.
	pipeGrace = time.Second
)

// ErrNotStarted is in the chain of an error from a command that never ran.
var ErrNotStarted = errors.New("cannot start")

// Command is one run of a program.
type Command struct {
	Argv  []string
	Stdin []byte
	// Env is added to the agent's own environment.
	Env     []string
	Timeout time.Duration
	// PIDFile, if set, identifies the process while it runs, for KillOrphan.
	PIDFile string
	// Mask, if set, hides the values of secrets in the output that an error quotes.
	Mask func(string) string
	// PrivateLog is set for a command that is given a secret. If the command fails,
	// its output goes to this file, and the error quotes none of it.
	PrivateLog string
}

// Run returns the command's standard output, also when it fails. The error
// quotes the command's output, which may quote a config. After an error, nothing
// that the command has started still runs.
func (c Command) Run(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()

	stdout, stderr := &tail{limit: MaxOutput}, &tail{limit: MaxOutput}
	cmd := exec.CommandContext(ctx, c.Argv[0], c.Argv[1:]...)
	id := rand.Text()
	cmd.Env = slices.Concat(inheritedEnv(), c.Env, []string{runVariable + "=" + id})
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(c.Stdin), stdout, stderr
	cmd.WaitDelay = pipeGrace
	useProcessGroup(cmd)
	cmd.Cancel = func() error {
		runOf(cmd.Process.Pid, id).kill()
		return cmd.Process.Kill()
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotStarted, err)
	}
	started := runOf(cmd.Process.Pid, id)
	if c.PIDFile != "" {
		defer started.record(c.PIDFile)()
	}

	err := cmd.Wait()
	if cmd.ProcessState != nil && cmd.ProcessState.Success() {
		return stdout.data, nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("timed out after %s", c.Timeout)
	}
	started.kill()
	return stdout.data, c.withOutput(err, stdout, stderr)
}

func (c Command) withOutput(err error, stdout, stderr *tail) error {
	if c.PrivateLog != "" {
		if os.WriteFile(c.PrivateLog, slices.Concat(stdout.data, stderr.data), 0o600) != nil {
			return fmt.Errorf("%w; it was given a secret, so its output is not reported", err)
		}
		return fmt.Errorf("%w; it was given a secret, so its output stays in %s on the node", err, c.PrivateLog)
	}
	if excerpt := cmp.Or(stderr.excerpt(c.Mask), stdout.excerpt(c.Mask)); excerpt != "" {
		return fmt.Errorf("%w: %s", err, excerpt)
	}
	return err
}

// inheritedEnv leaves out systemd's socket. It is for the agent's own readiness,
// and programs such as systemctl would write to it too.
func inheritedEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "NOTIFY_SOCKET=") })
}

// tail keeps the end of what is written to it.
type tail struct {
	limit int
	data  []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p...)
	t.data = t.data[max(len(t.data)-t.limit, 0):]
	return len(p), nil
}

// excerpt masks before it shortens, because half of a secret would not be recognized.
func (t *tail) excerpt(mask func(string) string) string {
	text := string(t.data)
	if mask != nil {
		text = mask(text)
	}
	return strings.TrimSpace(text[max(len(text)-maxExcerpt, 0):])
}
