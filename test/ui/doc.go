// Package ui tests `kubectl nodeconfig ui` in Chromium, against a real control plane.
package ui
