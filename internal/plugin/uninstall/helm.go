package uninstall

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

const chartName = "nodeconfig"

// findHelmRelease adds the records of a release of nodeconfig's chart, or Helm would list it and refuse a
// new install. Those of any other chart stay, because Helm needs them for that chart's other objects.
func (u *Uninstaller) findHelmRelease(ctx context.Context, p *Plan) error {
	var releases []types.NamespacedName
	for _, o := range p.objects {
		release := types.NamespacedName{Namespace: o.Annotations["meta.helm.sh/release-namespace"], Name: o.Annotations["meta.helm.sh/release-name"]}
		if release.Name != "" && release.Namespace != "" && !slices.Contains(releases, release) {
			releases = append(releases, release)
		}
	}
	for _, release := range releases {
		selector := labels.Set{"owner": "helm", "name": release.Name}
		records, err := u.kube.CoreV1().Secrets(release.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(records.Items, func(record corev1.Secret) bool { return chartOf(record) != chartName }) {
			p.warn("the Helm release %s is of another chart, so it stays; take nodeconfig out of that chart, or its next upgrade installs it again", release)
			continue
		}
		for _, record := range records.Items {
			p.helmRecords = append(p.helmRecords, object{secrets, record.ObjectMeta})
		}
	}
	p.add(p.helmRecords...)
	return nil
}

// chartOf returns "" if the record cannot be read.
func chartOf(record corev1.Secret) string {
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(record.Data["release"])))
	if err != nil {
		return ""
	}
	var release struct {
		Chart struct{ Metadata struct{ Name string } }
	}
	if json.NewDecoder(reader).Decode(&release) != nil {
		return ""
	}
	return release.Chart.Metadata.Name
}
