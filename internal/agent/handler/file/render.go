package file

import (
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
	"nodeconfig.dev/nodeconfig/internal/textformat"
)

// Renderer turns a config into the content of a file. Equal configs give equal bytes.
type Renderer func(handler.Request) ([]byte, error)

// templateData is what a template sees as its dot.
type templateData struct {
	Config    map[string]any
	NodeName  string
	Component string
}

// NewRenderer fails if spec has a template that does not parse, or that would fail for every config.
func NewRenderer(spec settings.FileHandler) (Renderer, error) {
	if spec.Format == settings.FormatTemplate {
		if err := templateOf(spec).Check(); err != nil {
			return nil, err
		}
	}
	return func(request handler.Request) ([]byte, error) {
		data, _, err := renderContent(spec, request)
		return data, err
	}, nil
}

// UsesSecret reports whether the file's content may depend on a secret. That is so if
// the config refers to one, or if the template reads one for this config.
func UsesSecret(spec settings.FileHandler, request handler.Request) bool {
	if len(request.Secrets) == 0 {
		return false
	}
	_, used, err := renderContent(spec, request)
	// A failure may have come before the first use.
	return used || err != nil
}

func templateOf(spec settings.FileHandler) textformat.Template[templateData] {
	return textformat.Template[templateData]{Text: spec.Template, Name: spec.TemplateFile}
}

func renderContent(spec settings.FileHandler, request handler.Request) (data []byte, usedSecret bool, err error) {
	resolved, usedSecret, err := textformat.ResolveSecrets(request.Config, request.Secrets)
	if err != nil {
		return nil, false, err
	}
	config, err := textformat.Decode(resolved)
	if err != nil {
		return nil, usedSecret, err
	}
	switch spec.Format {
	case settings.FormatTemplate:
		dot := templateData{Config: config, NodeName: request.NodeName, Component: request.Component}
		return templateOf(spec).Execute(dot, textformat.Environment{Secrets: request.Secrets, SecretInDot: usedSecret})
	case settings.FormatYAML:
		data, err = textformat.YAML(config)
	default:
		data, err = textformat.JSON(config)
	}
	return data, usedSecret, err
}
