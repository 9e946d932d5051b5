// Package installed has the names of an install's objects, and reads those that
// both doctor and uninstall look at.
//
// Of this module it imports only the API types.
package installed
