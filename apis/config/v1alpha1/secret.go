package v1alpha1

const (
	// SecretsNamespace holds every Secret that a ClusterConfig can name.
	SecretsNamespace = "nodeconfig-secrets"
	// ComponentLabel is the label of a Secret that names the one component whose
	// configs may use it.
	ComponentLabel = "nodeconfig.dev/component"
)

// SecretReference is either one key of a Secret, as {name: NAME, key: KEY}, or
// {$delete: true}.
// +structType=atomic
// +kubebuilder:validation:MinProperties=1
// +kubebuilder:validation:MaxProperties=2
// +kubebuilder:validation:XValidation:rule="has(self.name) == has(self.key)",message="set both name and key, or only $delete: true"
type SecretReference struct {
	// name is the name of a Secret in the namespace nodeconfig-secrets. The Secret's
	// label nodeconfig.dev/component must be this config's component.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name,omitempty"`

	// key is a key of the Secret's data.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key,omitempty"`

	// $delete removes the secret that a config of lower priority gives this name.
	// +optional
	// +kubebuilder:validation:Enum=true
	Delete bool `json:"$delete,omitempty"`
}
