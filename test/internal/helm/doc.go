// Package helm fetches the versions of Helm that the chart is tested with. It may
// import only internal/toolcache.
package helm
