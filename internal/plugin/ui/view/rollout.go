package view

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
)

// Rollout is the view of one config.
type Rollout struct {
	Summary
	Conflicts   []configv1alpha1.Conflict `json:"conflicts,omitempty"`
	PermitNotes []PermitNote              `json:"permitNotes,omitempty"`
	Settings    []Fact                    `json:"settings"`

	// Together, Stages and Canaries are set while a rollout is unfinished or has failed.
	Together []string  `json:"together,omitempty"`
	Stages   []Stage   `json:"stages,omitempty"`
	Canaries *Canaries `json:"canaries,omitempty"`

	Change *Change `json:"change,omitempty"`
	// Revisions are newest first.
	Revisions []Revision `json:"revisions,omitempty"`
	Actions   []Action   `json:"actions,omitempty"`
}

// PermitNote says which phase a node's permit is in, or what the node waits for.
type PermitNote struct {
	Node string `json:"node"`
	Text string `json:"text"`
}

// Fact is a line in a list of settings.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Stage is one stage of a rollout. The state of each cell is a model.Position.
type Stage struct {
	Name    string           `json:"name"`
	State   model.StageState `json:"state"`
	Gates   []string         `json:"gates,omitempty"`
	Updated int              `json:"updated"`
	Cells   []Cell           `json:"cells,omitempty"`
}

// Canaries are those that hold a slot now.
type Canaries struct {
	Nodes []string `json:"nodes"`
	// Until is when their wait ends. It is set once all have succeeded.
	Until *metav1.Time `json:"until,omitempty"`
}

// Rollout returns the view of a config, with the change of one revision. That is the current one if revision is empty.
func (w *World) Rollout(name, revision string) *Page {
	page, more := w.page()
	if !more {
		return page
	}
	config, found := w.snapshot.Configs[name]
	if !found {
		page.Advice = w.absent("ClusterConfig", name, live.Configs)
		return page
	}
	history := w.history(config)
	r := &Rollout{
		Summary: summarize(config), Conflicts: config.Status.Conflicts, Settings: settingsOf(&config.Spec),
		Revisions: revisionsOf(history), Actions: w.actions(config, history),
	}
	page.Rollout = r
	for _, permit := range r.Permits {
		r.PermitNotes = append(r.PermitNotes, PermitNote{permit.NodeName, model.DescribePermit(permit)})
	}
	if course := model.CourseOf(w.snapshot, config); course != nil {
		w.addCourse(r, course)
	}

	var err error
	switch {
	case revision != "" && w.hasAll(live.Revisions):
		if r.Change, err = changeOf(history, revision); err != nil {
			page.Notes = append(page.Notes, err.Error())
		}
	case config.DeletionTimestamp == nil:
		r.Change, _ = changeOf(history, config.Source.Revision) // A new spec has no revision yet.
	}
	return page
}

func (w *World) addCourse(r *Rollout, course *model.Course) {
	r.Together = course.Together
	for _, s := range course.Stages {
		stage := Stage{Name: s.Name, State: s.State, Gates: gatesOf(s.Stage)}
		for _, node := range s.Nodes {
			stage.Cells = append(stage.Cells, Cell{Name: node.Name, State: Look(node.Position)})
			if node.Position == model.PositionUpdated {
				stage.Updated++
			}
		}
		sortCells(stage.Cells)
		if stage.Name != "" || len(stage.Cells) > 0 {
			r.Stages = append(r.Stages, stage)
		}
	}
	if len(course.Canaries) == 0 {
		return
	}
	r.Canaries = &Canaries{Nodes: course.Canaries}
	if since := course.CanariesHealthySince; !since.IsZero() {
		r.Canaries.Until = new(metav1.NewTime(since.Add(w.canaryWait(append([]string{r.Name}, course.Together...)))))
	}
}

// canaryWait is the longest that any of the configs asks a canary to stay healthy.
func (w *World) canaryWait(configs []string) time.Duration {
	var longest int32
	for _, name := range configs {
		if config, found := w.snapshot.Configs[name]; found {
			policy := config.Spec.Rollout
			longest = max(longest, policy.MinReadySeconds)
			if ptr.Deref(policy.CanaryNodes, 0) > 0 {
				longest = max(longest, ptr.Deref(policy.CanarySeconds, 0))
			}
		}
	}
	return seconds(longest)
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

func gatesOf(stage configv1alpha1.Stage) (gates []string) {
	if stage.Approval {
		gates = append(gates, "Needs an approval")
	}
	if stage.WaitSeconds > 0 {
		gates = append(gates, fmt.Sprintf("Waits %s before and after", seconds(stage.WaitSeconds)))
	}
	for _, window := range stage.Windows {
		days := "daily"
		if len(window.Days) > 0 {
			days = strings.Trim(fmt.Sprint(window.Days), "[]")
		}
		gates = append(gates, fmt.Sprintf("Window %s at %s %s for %s", days, window.Start, window.TimeZone, window.Duration.Duration))
	}
	return gates
}

func settingsOf(spec *configv1alpha1.ClusterConfigSpec) []Fact {
	policy, canary := spec.Rollout, "None"
	if nodes := ptr.Deref(policy.CanaryNodes, 0); nodes > 0 {
		canary = fmt.Sprintf("%s for %s", terminal.Count(int(nodes), "node"), seconds(ptr.Deref(policy.CanarySeconds, 0)))
	}
	facts := []Fact{{"Priority", fmt.Sprint(spec.Priority)}, {"Canary", canary}, {"Order by", policy.TopologyKey}, {"On failure", string(policy.FailurePolicy)}}
	// An undecodable config may lack these.
	if policy.MaxUnavailable != nil && policy.MaxFailures != nil {
		facts = append(facts, Fact{"Max unavailable", policy.MaxUnavailable.String()}, Fact{"Max failures", policy.MaxFailures.String()})
	}
	return facts
}
