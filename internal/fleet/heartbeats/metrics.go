package heartbeats

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

// The results of a question.
const answered, failed, olderReplica = "answered", "failed", "older_replica"

var questions = metrics.NewCounterVec(&metrics.CounterOpts{
	Name: "nodeconfig_heartbeat_questions_total",
	Help: "Times that the leader asked a replica about overdue heartbeats, by result: answered, failed or older_replica.",
}, []string{"result"})

var registerMetrics = sync.OnceFunc(func() {
	legacyregistry.MustRegister(questions)
	for _, result := range []string{answered, failed, olderReplica} {
		questions.WithLabelValues(result) // a rate needs the series before its first increase
	}
})
