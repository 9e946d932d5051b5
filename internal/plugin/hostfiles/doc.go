// Package hostfiles writes the files of host configs into a directory, for people and
// linters to read. Of this module it may import only hostconfig.
package hostfiles
