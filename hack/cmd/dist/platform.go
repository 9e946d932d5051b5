package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
)

type platform struct{ os, arch string }

var allPlatforms = []platform{
	{"linux", "amd64"}, {"linux", "arm64"}, {"darwin", "amd64"}, {"darwin", "arm64"}, {"windows", "amd64"},
}

func (p platform) String() string { return p.os + "/" + p.arch }

// parsePlatforms returns all platforms if no name is given, and none for "none".
func parsePlatforms(names []string) ([]platform, error) {
	if len(names) == 0 {
		return allPlatforms, nil
	}
	if slices.Equal(names, []string{"none"}) {
		return nil, nil
	}
	for _, name := range names {
		if !slices.ContainsFunc(allPlatforms, func(p platform) bool { return p.String() == name }) {
			return nil, fmt.Errorf("unknown platform %q; choose from %v", name, allPlatforms)
		}
	}
	return slices.DeleteFunc(slices.Clone(allPlatforms), func(p platform) bool { return !slices.Contains(names, p.String()) }), nil
}

// packages returns the programs to build. Only the plugin runs outside Linux.
func (p platform) packages() []string {
	if p.os != "linux" {
		return []string{"./cmd/" + pluginName}
	}
	return []string{"./cmd/" + pluginName, "./cmd/" + serverName, "./cmd/" + agentName, "./hack/cmd/sandbox"}
}

func (p platform) plugin() string {
	if p.os == "windows" {
		return pluginName + ".exe"
	}
	return pluginName
}

// goBuild puts the platform's programs into dir, with the settings of `make image`.
func goBuild(p platform, version, dir string) error {
	flags := "-ldflags=-s -w -X nodeconfig.dev/nodeconfig/internal/version.stamped=" + version
	command := exec.Command("go", append([]string{"build", "-trimpath", "-tags=http2legacy", flags, "-o", dir + string(os.PathSeparator)}, p.packages()...)...)
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch)
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	return command.Run()
}
