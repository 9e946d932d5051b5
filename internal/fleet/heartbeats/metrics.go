package heartbeats

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var questions = metrics.NewCounterVec(&metrics.CounterOpts{
	Name: "nodeconfig_heartbeat_questions_total",
	Help: "Times that the leader asked a replica about overdue heartbeats, by result: answered, failed or older_replica.",
}, []string{"result"})

var registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(questions) })
