package hostconfig

import (
	"slices"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/textformat"
)

var (
	fileFields = []string{
		"content", "template", "values", "format", "data", "symlink", "absent",
		"mode", "owner", "group", "validate", "observe", "onChange",
	}
	directoryFields = []string{"prune", "mode", "owner", "group", "observe", "onChange"}
)

// generatedHeader starts every generated file.
const generatedHeader = "# Managed by nodeconfig. Change the ClusterConfig, not this file.\n"

func (r *renderer) files(files value) {
	for name, v := range files.entries() {
		v.only(fileFields)
		if slices.Contains([]string{r.sysctlsPath(), r.modulesLoadPath(), r.modprobePath()}, name) {
			v.fail("the path is reserved for the file that is generated from sysctls or modules; choose another path")
		}
		file := File{
			Path: name, Absent: v.get("absent").boolean(), Attributes: v.attributes(),
			Validate: v.get("validate").argv(), Handling: r.handling(v),
		}
		switch source := v.source(); source {
		case "content":
			file.Content = []byte(v.get("content").text())
		case "template":
			file.Content, file.UsesSecret = r.execute(v.get("template"), v.get("values"))
		case "data":
			file.Content, file.UsesSecret = r.encode(v.get("format"), v.get("data"))
		case "symlink", "absent":
			file.Symlink = v.get("symlink").linkTarget()
			for _, name := range []string{"mode", "owner", "group", "validate"} {
				if field := v.get(name); field.written() {
					field.fail("has no meaning together with %s; remove it", source)
				}
			}
		}
		r.addFile(file, v)
	}
}

// source returns the one field that says what a file is.
func (v value) source() string {
	has := func(name string) bool { return v.get(name).written() }
	sources := slices.DeleteFunc([]string{"content", "template", "data", "symlink"}, func(name string) bool { return !has(name) })
	if v.get("absent").boolean() {
		sources = append(sources, "absent")
	}
	switch {
	case len(sources) > 1:
		v.fail("has %s; keep one, and remove what a lower priority sets with {$delete: true}", strings.Join(sources, " and "))
	case has("format") != has("data"):
		v.fail("has only one of format and data; give both or neither")
	case has("values") && !has("template"):
		v.fail("has values but no template; add the template, or remove the values")
	case len(sources) == 0:
		v.fail("does not say what the file is; give one of content, template, format with data, symlink and absent")
	}
	if v.failed() {
		return ""
	}
	return sources[0]
}

func (v value) linkTarget() string {
	target := v.text()
	if v.written() && (target == "" || len(target) > maxPathBytes || strings.ContainsFunc(target, textformat.IsControl)) {
		v.fail("is not the target of a link; write a path of 1 to %d bytes with no control character", maxPathBytes)
	}
	return target
}

// addFile adds a file that the part by of the config names or generates.
func (r *renderer) addFile(file File, by value) {
	r.claim(file.Path, claim{by: by, isLeaf: true})
	r.totalBytes += len(file.Content)
	if file.Purpose == Named || file.Purpose == ForUnit {
		r.fileCount++
	}
	switch {
	case len(file.Content) > maxFileBytes:
		by.fail("the file is larger than %d MiB; make it smaller, or split it", maxFileBytes>>20)
	case r.totalBytes > maxTotalBytes:
		by.fail("with this one, the files are larger than %d MiB in all; make them smaller, or split the component", maxTotalBytes>>20)
	case r.fileCount > maxFiles:
		by.fail("with this one, there are more than %d files and drop-ins; remove some, or move them to another component", maxFiles)
	}
	r.host.Files = append(r.host.Files, file)
}

// generate adds a file with these lines, unless there are none.
func (r *renderer) generate(file File, lines string, by value) {
	if lines != "" {
		file.Content = []byte(generatedHeader + lines)
		r.addFile(file, by)
	}
}

func (r *renderer) directories(directories value) {
	for name, v := range directories.entries() {
		v.only(directoryFields)
		r.claim(name, claim{by: v})
		r.host.Directories = append(r.host.Directories, Directory{
			Path: name, Prune: v.get("prune").boolean(), Attributes: v.attributes(), Handling: r.handling(v),
		})
	}
}
