package hostconfig

import "nodeconfig.dev/nodeconfig/internal/textformat"

// templateData is what a template sees as its dot.
type templateData struct {
	Values    map[string]any
	NodeName  string
	Component string
}

type fileTemplate = textformat.Template[templateData]

func (r *renderer) execute(template, values value) (content []byte, usesSecret bool) {
	text := template.text()
	values.raw, usesSecret = r.withSecrets(values)
	dot := templateData{Values: as[map[string]any](values, "a map"), NodeName: r.NodeName, Component: r.Component}
	if usesSecret {
		r.admit(values)
	}
	if template.failed() {
		return nil, false
	}
	environment := textformat.Environment{Secrets: r.Secrets, SecretInDot: usesSecret, Budget: &r.budget}
	content, usesSecret, err := fileTemplate{Text: text}.Execute(dot, environment)
	if err != nil {
		template.fail("%v", err)
	}
	return content, usesSecret
}

func (r *renderer) encode(format, data value) (content []byte, usesSecret bool) {
	name := format.text()
	data.raw, usesSecret = r.withSecrets(data)
	r.admit(data)
	if data.failed() {
		return nil, false
	}
	var err error
	switch name {
	case "JSON":
		content, err = textformat.JSON(data.raw)
	case "YAML":
		content, err = textformat.YAML(data.raw)
	case "TOML":
		content, err = textformat.TOML(data.raw, data.at)
	case "INI":
		content, err = textformat.INI(data.raw, data.at)
	case "Env":
		content, err = textformat.Env(data.raw, data.at)
	default:
		format.fail("%q is not a format; write JSON, YAML, TOML, INI or Env", name)
	}
	data.failWith(err)
	return content, usesSecret
}

func (r *renderer) withSecrets(v value) (replaced any, used bool) {
	replaced, used, err := textformat.ReplaceSecrets(v.raw, r.Secrets, v.at)
	v.failWith(err)
	return replaced, used
}

func (r *renderer) admit(v value) {
	if err := r.budget.Admit(v.raw); err != nil {
		v.fail("%v", err)
	}
}
