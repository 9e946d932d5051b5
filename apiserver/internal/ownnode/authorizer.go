package ownnode

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

const kubeletPrefix = "system:node:"

// NewAuthorizer returns an authorizer that denies requests for anything but the
// caller's node. It never allows a request, so RBAC must still do that.
//
// A caller whose credentials name a node may write only to that node. Reads are
// restricted only for system:nodes and scopedGroups, because every pod's token names
// a node, including the tokens of dashboards and other readers. A node's secrets are
// denied to every caller that does not name that node.
func NewAuthorizer(scopedGroups []string) authorizer.Authorizer {
	scopedGroups = append([]string{user.NodesGroup}, scopedGroups...)
	return authorizer.AuthorizerFunc(func(_ context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
		if reason := refusal(request, scopedGroups); reason != "" {
			return authorizer.DecisionDeny, reason, nil
		}
		return authorizer.DecisionNoOpinion, "", nil
	})
}

// refusal says why the request is denied, or returns "".
func refusal(request authorizer.Attributes, scopedGroups []string) string {
	caller := request.GetUser()
	if caller == nil || !request.IsResourceRequest() || request.GetAPIGroup() != v1alpha1.GroupName {
		return ""
	}
	nodes := namedNodes(caller)
	scoped := slices.IndexFunc(scopedGroups, func(group string) bool { return slices.Contains(caller.GetGroups(), group) })
	secret := request.GetSubresource() == "secrets"

	switch {
	case secret && len(nodes) == 0:
		return "a secret is served only to credentials that name its node, and these name none; use a kubelet's, a pod's token or one bound to a Node"
	case !secret && scoped < 0 && (request.IsReadOnly() || len(nodes) == 0):
		return ""
	case len(nodes) == 0:
		return fmt.Sprintf("members of %s reach only their own node, and these credentials name none; use a pod's token or one bound to a Node", scopedGroups[scoped])
	case len(nodes) > 1 || nodes[0] == "":
		return fmt.Sprintf("these credentials must name exactly one node, not %q", nodes)
	case request.GetName() == nodes[0]:
		// For a list or a watch, this name is that of its metadata.name selector.
		return ""
	case request.GetName() == "" && request.IsReadOnly():
		return fmt.Sprintf("these credentials are confined to node %q; add the field selector metadata.name=%s", nodes[0], nodes[0])
	default:
		return fmt.Sprintf("these credentials are confined to node %q", nodes[0])
	}
}

// namedNodes returns the distinct nodes that the caller's credentials name.
func namedNodes(caller user.Info) []string {
	nodes := slices.Clone(caller.GetExtra()[serviceaccount.NodeNameKey])
	if node, ok := strings.CutPrefix(caller.GetName(), kubeletPrefix); ok {
		nodes = append(nodes, node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
