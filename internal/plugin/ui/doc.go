// Package ui is the web server of `kubectl nodeconfig ui`. Package live follows the
// cluster, package view turns it into the data of each view, and the directory web
// has the page that draws that data.
//
// The page's files say nothing about a cluster, and are served to anyone on loopback.
// The data of the view at /PATH is at /api/PATH, and needs the token. The page keeps
// the token in localStorage, which belongs to one port. A cookie would be sent to every
// port of 127.0.0.1.
//
// Of this module it may import only live and view.
package ui
