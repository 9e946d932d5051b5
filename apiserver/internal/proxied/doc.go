// Package proxied makes requests that kube-apiserver forwards cheap to check. It
// remembers kube-apiserver's client certificate, and lets agents share access reviews:
// each agent's token names its own node, so its reviews would never be cached, and every
// report would cost kube-apiserver a second request. It imports nothing of this module.
package proxied
