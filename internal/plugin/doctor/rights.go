package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/installed"
)

type right = authorizationv1.ResourceAttributes

// kubernetesRoles has what the server uses of the roles that Kubernetes itself defines.
var kubernetesRoles = map[string][]rbacv1.PolicyRule{
	"system:auth-delegator": {
		{APIGroups: []string{"authentication.k8s.io"}, Resources: []string{"tokenreviews"}, Verbs: []string{"create"}},
		{APIGroups: []string{"authorization.k8s.io"}, Resources: []string{"subjectaccessreviews"}, Verbs: []string{"create"}},
	},
	"extension-apiserver-authentication-reader": {
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{"extension-apiserver-authentication"}, Verbs: []string{"get", "list", "watch"}},
	},
}

// account is a ServiceAccount, with the subject by which the manifests bind it.
type account struct {
	title, namespace, name string
	subject                string
}

// grant is the rights that some manifests give an account.
type grant struct {
	account
	pattern, remedy string
	// namespaces replace those of the RoleBindings, if there are any.
	namespaces []string
}

func (e *exam) checkRights(ctx context.Context, f *findings) {
	server := account{"the server", e.namespace, installed.Server, installed.Server}
	if deployment := e.deployment.value; deployment != nil {
		server.name = cmp.Or(deployment.Spec.Template.Spec.ServiceAccountName, "default")
	}
	agents := account{"agents", installed.AgentsNamespace, installed.Agent, "system:serviceaccounts:" + installed.AgentsNamespace}
	grants := []grant{{server, "install/rbac*.yaml", applyAgain, nil}, {agents, "install/rbac*.yaml", applyAgain, nil}}
	if installed.ServerFlag(e.deployment.value, "lift-startup-taint") == "true" {
		grants = append(grants, grant{server, "components/startup-taint/rbac.yaml", "install the overlay startup-taint", nil})
	}
	if namespaces := installed.ServerFlag(e.deployment.value, "pod-namespaces"); namespaces != "" {
		grants = append(grants, grant{server, "components/pods/rbac.yaml",
			"install the overlay pods, and copy its RoleBinding into each namespace of --pod-namespaces", strings.Split(namespaces, ",")})
	}
	if e.usesMaintenance(ctx) {
		grants = append(grants, grant{server, "components/maintenance/rbac.yaml", "install the overlay maintenance", nil})
	}
	if _, err := e.kube.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Get(ctx, installed.TeamsPolicy, metav1.GetOptions{}); err == nil {
		grants = append(grants, grant{server, "components/teams/rbac.yaml", "install the whole overlay teams, or the server cannot set or remove its finalizer", nil})
	}
	for _, g := range grants {
		denied, err := e.denied(ctx, g)
		switch {
		case apierrors.IsForbidden(err):
			f.add(Skipped, "run doctor as a cluster administrator", "you may not review the rights of others")
			return
		case err != nil:
			f.failed("the rights of "+g.title, err)
			return
		case len(denied) > 0:
			f.add(Problem, g.remedy, "%s may not %s", g.title, sample(describe(denied)))
		}
	}
	if len(f.all) == 0 {
		f.ok("the server and the agents have the rights that they need")
	}
}

// usesMaintenance reports whether there is a MaintenancePolicy, or an agent asks for a permit.
func (e *exam) usesMaintenance(ctx context.Context) bool {
	if policies, _, _ := e.own.Maintenance(ctx); len(policies) > 0 { // The check of versions names a missing CRD.
		return true
	}
	return e.snapshot.err == nil && slices.ContainsFunc(e.snapshot.value.Nodes, func(node *model.Node) bool {
		for i := range node.Reports {
			if node.Reports[i].Needs != nil {
				return true
			}
		}
		return false
	})
}

// denied asks the cluster's authorizers, so it does not matter which roles give the rights.
func (e *exam) denied(ctx context.Context, g grant) ([]right, error) {
	rights, err := e.rightsOf(g)
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	denied := make([][]right, len(rights))
	for i := range rights {
		group.Go(func() error {
			review, err := e.kube.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               "system:serviceaccount:" + g.namespace + ":" + g.name,
				Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + g.namespace},
				ResourceAttributes: &rights[i],
			}}, metav1.CreateOptions{})
			if err == nil && !review.Status.Allowed {
				denied[i] = rights[i : i+1]
			}
			return err
		})
	}
	err = group.Wait()
	return slices.Concat(denied...), err
}

func (e *exam) rightsOf(g grant) (rights []right, err error) {
	objects, err := shipped[rbacObject](g.pattern)
	if err != nil {
		return nil, err
	}
	for _, binding := range objects {
		if !slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool { return subject.Name == g.subject }) {
			continue
		}
		rules := kubernetesRoles[binding.RoleRef.Name]
		for _, role := range objects {
			if role.Kind == binding.RoleRef.Kind && role.Name == binding.RoleRef.Name && (role.Namespace == "" || role.Namespace == binding.Namespace) {
				rules = role.Rules
			}
		}
		namespaces := []string{binding.Namespace}
		switch {
		case binding.Namespace == installed.ServerNamespace:
			namespaces = []string{e.namespace}
		case binding.Namespace != "" && g.namespaces != nil:
			namespaces = g.namespaces
		}
		for _, namespace := range namespaces {
			for _, rule := range rules {
				rights = append(rights, expand(rule, namespace)...)
			}
		}
	}
	return rights, nil
}

func expand(rule rbacv1.PolicyRule, namespace string) (rights []right) {
	names := rule.ResourceNames
	if len(names) == 0 {
		names = []string{""}
	}
	for _, group := range rule.APIGroups {
		for _, path := range rule.Resources {
			resource, subresource, _ := strings.Cut(path, "/")
			for _, name := range names {
				for _, verb := range rule.Verbs {
					rights = append(rights, right{Namespace: namespace, Verb: verb, Group: group, Resource: resource, Subresource: subresource, Name: name})
				}
			}
		}
	}
	return rights
}

// describe joins the verbs of each resource, as in "get/list secrets in default".
func describe(rights []right) (texts []string) {
	var targets []string
	verbs := map[string][]string{}
	for _, r := range rights {
		target := strings.TrimSuffix(schema.GroupResource{Group: r.Group, Resource: r.Resource}.String()+"/"+r.Subresource, "/")
		if r.Namespace != "" {
			target += " in " + r.Namespace
		}
		if verbs[target] == nil {
			targets = append(targets, target)
		}
		if !slices.Contains(verbs[target], r.Verb) {
			verbs[target] = append(verbs[target], r.Verb)
		}
	}
	for _, target := range targets {
		texts = append(texts, strings.Join(verbs[target], "/")+" "+target)
	}
	return texts
}
