package v1alpha1

const (
	// HeartbeatSubresource takes a POST with no body, and answers with a HeartbeatResponse.
	HeartbeatSubresource = "heartbeat"
	// HeartbeatComponentParameter is given once for each component that a heartbeat is for.
	// A write to the status that has it is a heartbeat too.
	HeartbeatComponentParameter = "component"
	// HeartbeatsParameter is set on a watch by the versions of nodeconfig-agent that send heartbeats.
	HeartbeatsParameter = "heartbeats"
)

// +k8s:deepcopy-gen=false
// +k8s:openapi-gen=false

// HeartbeatResponse is the answer to a heartbeat.
type HeartbeatResponse struct {
	// IntervalMilliseconds is the longest that the agent may wait before the next one.
	IntervalMilliseconds int64 `json:"intervalMilliseconds"`
}
