package heartbeats

import (
	"context"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/klog/v2"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/liveness"
)

const reclaimRetry = 5 * time.Second

// Handler answers other replicas, takes the heartbeats that reports carry, and notices the
// watches of agents that know no heartbeats. It belongs behind authorization, and passes
// the rest on to api.
func (s *Service) Handler(api http.Handler, access authorizer.Authorizer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == peerPath {
			s.answerPeer(w, r)
			return
		}
		if node, found := olderAgentsWatch(r); found {
			o, _ := s.cache.Object(node) // a replica that has not synced refuses the watch too
			if o != nil && liveness.MayBeReplaced(o.Node.Reports, r.URL.Query().Get("resourceVersion") == "") {
				go s.reclaim(r.Context(), node, access)
			}
		}
		api.ServeHTTP(w, r)
		// This comes second because the write may be the component's first. A refused write
		// shows as well that the agent runs. Only a heartbeat of its own removes a mark, which
		// the agent sends when it sees one.
		if info, ok := request.RequestInfoFrom(r.Context()); ok && info.Subresource == "status" && (info.Verb == "patch" || info.Verb == "update") {
			_, _ = s.note(info.Name, r.URL.Query()[v1alpha1.HeartbeatComponentParameter]) // Without a cache, the write has failed too.
		}
	})
}

// olderAgentsWatch recognizes nodeconfig-agent by the node's name at the end of its
// User-Agent. Versions that send heartbeats say so with a parameter.
func olderAgentsWatch(r *http.Request) (node string, found bool) {
	info, ok := request.RequestInfoFrom(r.Context())
	if !ok || info.Verb != "watch" || info.Name == "" {
		return "", false
	}
	return info.Name, strings.HasSuffix(r.UserAgent(), "/node/"+info.Name) && !r.URL.Query().Has(v1alpha1.HeartbeatsParameter)
}

// reclaim applies liveness.Reclaim, if the caller could write the reports itself. It
// keeps trying until the watch ends.
func (s *Service) reclaim(ctx context.Context, node string, access authorizer.Authorizer) {
	caller, _ := request.UserFrom(ctx)
	_ = wait.PollUntilContextCancel(ctx, reclaimRetry, true, func(ctx context.Context) (bool, error) {
		decision, _, err := access.Authorize(ctx, authorizer.AttributesRecord{
			User: caller, Verb: "patch", ResourceRequest: true, APIGroup: v1alpha1.GroupName, APIVersion: v1alpha1.SchemeGroupVersion.Version,
			Resource: "nodeconfigs", Subresource: "status", Name: node,
		})
		if decision == authorizer.DecisionAllow {
			err = s.amend(ctx, node, liveness.Reclaim)
		}
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot record that an agent without heartbeats has started, will retry", "node", node)
		}
		return err == nil, nil
	})
}
