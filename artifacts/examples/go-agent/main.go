// Command go-agent is a minimal agent on the agent library. It keeps the "message"
// of the component "motd" in a file.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/google/renameio/v2/maybe"
	"github.com/spf13/pflag"

	"nodeconfig.dev/nodeconfig/agent"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

func main() {
	var options agent.Options
	options.AddFlags(pflag.CommandLine)
	path := pflag.String("file", "motd", "The file to keep. The state directory defaults to its name and .state.")
	pflag.Parse()
	if options.StateDir == "" {
		options.StateDir = *path + ".state"
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	component := agent.Component{Name: "motd", Handler: motd{*path}, RepairDrift: true, RefreshInterval: 5 * time.Second}
	if err := agent.Run(ctx, options, component); err != nil {
		log.Fatal(err)
	}
}

type motd struct{ path string }

func (m motd) Apply(_ context.Context, config agent.Config) error {
	content, err := render(config)
	if err != nil {
		return err
	}
	return maybe.WriteFile(m.path, []byte(content), 0o644)
}

func (m motd) Remove(context.Context, agent.Config) error {
	if err := os.Remove(m.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Diff is optional. With it, the agent finds and repairs drift.
func (m motd) Diff(_ context.Context, config agent.Config) ([]v1alpha1.Difference, error) {
	content, err := render(config)
	if found, _ := os.ReadFile(m.path); err != nil || string(found) == content {
		return nil, err
	}
	return []v1alpha1.Difference{{Resource: "file:" + m.path, Message: "content differs"}}, nil
}

func render(config agent.Config) (string, error) {
	var parsed struct {
		Message string `json:"message"`
	}
	if err := json.Unmarshal(config.JSON, &parsed); err != nil || parsed.Message == "" {
		return "", fmt.Errorf("%w: the config has no message; set message to some text", agent.ErrInvalidConfig)
	}
	return parsed.Message + "\n", nil
}
