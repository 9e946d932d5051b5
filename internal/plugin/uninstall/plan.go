package uninstall

import (
	"cmp"
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/plugin/installed"
)

// Plan is what an uninstall would do now.
type Plan struct {
	// objects are deleted one by one. Each is there once.
	objects []object
	// contents has, for a CRD or a Namespace, the objects that go with it.
	contents map[types.UID][]object
	// stored are the resources of the CRDs.
	stored []resource
	// helmRecords are the Secrets in which Helm keeps the release.
	helmRecords []object
	// marked are the nodes that have the marks of a permit.
	marked []string

	// Force makes Run go on although a node is using a permit.
	Force bool
	// Warnings are about what stays behind, or may get in the way.
	Warnings []string
}

// Empty reports whether nothing is left to do.
func (p *Plan) Empty() bool { return len(p.objects)+len(p.marked) == 0 }

func (p *Plan) add(objects ...object) {
	for _, o := range objects {
		if !p.has(o.UID) {
			p.objects = append(p.objects, o)
		}
	}
}

func (p *Plan) has(uid types.UID) bool {
	return slices.ContainsFunc(p.objects, func(o object) bool { return o.UID == uid })
}

func (p *Plan) deletesNamespace(name string) bool {
	return slices.ContainsFunc(p.objects, func(o object) bool { return o.resource == namespaces && o.Name == name })
}

// Plan finds everything that belongs to nodeconfig. It writes nothing.
func (u *Uninstaller) Plan(ctx context.Context) (*Plan, error) {
	p := &Plan{contents: map[types.UID][]object{}}
	resources, unavailable, err := u.discover()
	if err != nil {
		return nil, err
	}
	// The objects of nodeconfig's own kinds go with their CRDs, whatever their labels.
	others := slices.DeleteFunc(slices.Clone(resources), func(r resource) bool { return installed.IsOwnDomain(r.Group) })
	p.stored = slices.DeleteFunc(resources, func(r resource) bool { return !installed.IsOwnDomain(r.Group) })

	for _, step := range []func(context.Context, *Plan) error{
		func(ctx context.Context, p *Plan) error { return u.findLabelled(ctx, p, others) },
		u.findNamed, u.findBindings, u.findHelmRelease,
		func(ctx context.Context, p *Plan) error { return u.findContents(ctx, p, others) },
		u.inspectNodes, u.inspectRollouts,
	} {
		if err := step(ctx, p); err != nil {
			return nil, err
		}
	}
	p.warnOfGitOps()
	if len(unavailable) > 0 && len(ofResource(p.objects, namespaces)) > 0 {
		p.warn("%s does not answer, and until it does no namespace can finish deleting; fix or delete its APIService", strings.Join(unavailable, ", "))
	}
	slices.SortFunc(p.objects, func(a, b object) int { return cmp.Compare(a.String(), b.String()) })
	return p, nil
}

func (u *Uninstaller) findLabelled(ctx context.Context, p *Plan, resources []resource) error {
	labelled, err := u.list(ctx, "", metav1.ListOptions{LabelSelector: installed.PartOf}, resources...)
	if err != nil {
		return err
	}
	// The agent's manifests are an example to copy, and have only this label.
	workloads, err := u.list(ctx, "", metav1.ListOptions{LabelSelector: installed.NameLabel + " in (" + installed.Server + "," + installed.Agent + ")"}, deployments, daemonSets)
	p.add(where(slices.Concat(labelled, workloads), func(o object) bool {
		return !holdsOthers(o) && metav1.GetControllerOf(&o) == nil
	})...)
	var kept []string
	for _, o := range where(labelled, func(o object) bool { return holdsOthers(o) && !hasOwnName(o) }) {
		kept = append(kept, o.String())
	}
	if len(kept) > 0 {
		slices.Sort(kept)
		p.warn("these have the label %s but stay, because others may keep objects in them: %s", installed.PartOf, strings.Join(kept, ", "))
	}
	return err
}

// holdsOthers reports whether other objects go with o. A label, which a kustomization
// gives to all that it lists, is not reason enough to delete those.
func holdsOthers(o object) bool {
	return slices.Contains([]resource{apiServices, crds, namespaces}, o.resource)
}

// hasOwnName takes an APIService, a CRD or a Namespace.
func hasOwnName(o object) bool {
	if o.resource == namespaces {
		return slices.Contains([]string{installed.ServerNamespace, installed.AgentsNamespace, configv1alpha1.SecretsNamespace}, o.Name)
	}
	_, group, _ := strings.Cut(o.Name, ".")
	return installed.IsOwnDomain(group)
}

// findNamed adds what may lack the label: Helm does not label its release's namespace, and the server labels nothing.
func (u *Uninstaller) findNamed(ctx context.Context, p *Plan) error {
	all, err := u.list(ctx, "", metav1.ListOptions{}, apiServices, crds, namespaces)
	if err != nil {
		return err
	}
	p.add(where(all, func(o object) bool {
		// kube-apiserver keeps an APIService for each group of CRDs, and removes it with them.
		return hasOwnName(o) && o.Labels["kube-aggregator.kubernetes.io/automanaged"] == ""
	})...)
	for name, r := range map[string]resource{installed.Lease: leases, installed.RollCall: leases, installed.ServingCert: secrets} {
		found, err := u.list(ctx, "", metav1.ListOptions{FieldSelector: "metadata.name=" + name}, r)
		if err != nil {
			return err
		}
		p.add(found...)
	}
	return nil
}

// findBindings adds the bindings that serve only ServiceAccounts that are about to go, such as the
// copies that the overlay pods asks for. They would give rights to whoever creates those accounts again.
func (u *Uninstaller) findBindings(ctx context.Context, p *Plan) error {
	var left []string
	consider := func(binding object, role rbacv1.RoleRef, subjects []rbacv1.Subject) {
		stays := func(s rbacv1.Subject) bool {
			return s.Kind != rbacv1.ServiceAccountKind || !p.deletesNamespace(cmp.Or(s.Namespace, binding.Namespace))
		}
		losesRole := slices.ContainsFunc(p.objects, func(o object) bool {
			return role.Kind == "ClusterRole" && o.resource.kind == role.Kind && o.Name == role.Name
		})
		switch {
		case len(subjects) > 0 && !slices.ContainsFunc(subjects, stays):
			p.add(binding)
		case losesRole && !p.has(binding.UID) && !p.deletesNamespace(binding.Namespace):
			left = append(left, binding.String())
		}
	}
	wide, err := u.kube.RbacV1().ClusterRoleBindings().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, b := range wide.Items {
		consider(object{clusterRoleBindings, b.ObjectMeta}, b.RoleRef, b.Subjects)
	}
	narrow, err := u.kube.RbacV1().RoleBindings("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, b := range narrow.Items {
		consider(object{roleBindings, b.ObjectMeta}, b.RoleRef, b.Subjects)
	}
	if len(left) > 0 {
		p.warn("your own bindings of nodeconfig's roles stay, and count again after a new install: %s", strings.Join(left, ", "))
	}
	return nil
}

func (u *Uninstaller) findContents(ctx context.Context, p *Plan, namespaced []resource) error {
	for _, o := range ofResource(p.objects, namespaces, crds) {
		namespace, resources := o.Name, namespaced
		if o.resource == crds {
			namespace = ""
			resources = slices.DeleteFunc(slices.Clone(p.stored), func(r resource) bool { return r.GroupResource().String() != o.Name })
		}
		found, err := u.list(ctx, namespace, metav1.ListOptions{}, resources...)
		if err != nil {
			return err
		}
		p.contents[o.UID] = found
	}
	return nil
}

// gitOpsKeys has the labels and annotations by which a tool tracks the objects that it applies.
var gitOpsKeys = map[string]string{
	"kustomize.toolkit.fluxcd.io/name": "Flux", "helm.toolkit.fluxcd.io/name": "Flux",
	"argocd.argoproj.io/tracking-id": "Argo CD", "argocd.argoproj.io/instance": "Argo CD",
}

func (p *Plan) warnOfGitOps() {
	tools := sets.New[string]()
	for _, o := range p.objects {
		for key, tool := range gitOpsKeys {
			if o.Labels[key] != "" || o.Annotations[key] != "" {
				tools.Insert(tool)
			}
		}
	}
	for _, tool := range sets.List(tools) {
		p.warn("%s manages this install, and would apply it again; suspend that first, and do not let it prune ClusterConfigs, which removes them from the nodes", tool)
	}
}
