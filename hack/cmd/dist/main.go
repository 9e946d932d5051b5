// Command dist makes the files of a release: archives of the programs, the plugin's krew
// manifest, the chart's package, the image's archives, and their checksums. It runs in the
// module's root and needs only Go. Equal inputs give equal files.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run() error {
	version := pflag.String("version", "dev", "The version in the programs and in the files' names.")
	platforms := pflag.StringSlice("platforms", nil, "OS/ARCH pairs to build for, or none for only the chart (default: all).")
	output := pflag.String("output", "dist", "The directory for the files.")
	repository := pflag.String("repository", "nodeconfig", "The image's name, without a tag.")
	url := pflag.String("url", "https://example.com/nodeconfig", "Where the archives will be published, for the krew manifest.")
	pflag.Parse()
	if pflag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", pflag.Arg(0))
	}

	r := release{source: ".", output: *output, version: *version, repository: *repository, url: *url, build: goBuild, progress: os.Stderr}
	var err error
	if r.platforms, err = parsePlatforms(*platforms); err != nil {
		return err
	}
	return r.make()
}
