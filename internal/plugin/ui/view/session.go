package view

import (
	"regexp"
	"slices"
	"strings"
)

// Session is what the page knows about how the plugin was started.
type Session struct {
	// Cluster is the name that the user knows the cluster by, if there is one.
	Cluster string
	// Flags are added to every command, so that it reaches the same cluster as the same user.
	Flags []string
	// PowerShell quotes commands for it, and not for a POSIX shell.
	PowerShell bool
}

var (
	plainWord = regexp.MustCompile(`^[-\w][-\w./:=]*$`)
	// PowerShell ends a string at a typographic quote too.
	powerShellQuote = regexp.MustCompile(`['‘’‚‛]`)
)

// command returns a kubectl command line. The flags go last, because kubectl takes none before a plugin's name.
func (s Session) command(args ...string) string {
	words := slices.Concat([]string{"kubectl"}, args, s.Flags)
	for i, word := range words {
		switch {
		case plainWord.MatchString(word):
		case s.PowerShell:
			words[i] = "'" + powerShellQuote.ReplaceAllString(word, "$0$0") + "'"
		default:
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
