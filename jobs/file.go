package jobs

import (
	"errors"
	"path/filepath"

	"github.com/witan-fhe/witan/internal/yamlfile"
)

// Load reads and validates a job file, and the script or circuit that it names,
// whose path is relative to the file. Errors give file and line.
func Load(path string) (*Job, error) {
	n, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	return decode(n, true, true)
}

// Parse is Load for a job file's text, in YAML or JSON; name is for errors. It
// reads no file, so a script's text must be under the key script_text, and a
// circuit's under file_text.
func Parse(name string, text []byte) (*Job, error) {
	n, err := yamlfile.Parse(name, text)
	if err != nil {
		return nil, err
	}
	return decode(n, true, false)
}

// DecodeYAML is Load for a job inside another of witan's files, such as a
// scenario, where it needs no version. It is not for use outside this module.
func (j *Job) DecodeYAML(n yamlfile.Node) error {
	decoded, err := decode(n, false, true)
	if err == nil {
		*j = *decoded
	}
	return err
}

func decode(n yamlfile.Node, needsVersion, readsFiles bool) (*Job, error) {
	var file struct {
		Version int `yaml:"version"`
		Job     Job `yaml:",inline"`
	}
	// A later version may have keys that this one does not know, so it is looked at first.
	if n.Has("version") {
		if err := n.At("version").Decode(&file.Version); err != nil || file.Version != version {
			return nil, n.At("version").Errorf("this witan reads job files of version %d only", version)
		}
	}
	if err := n.Decode(&file); err != nil {
		return nil, err
	}
	if needsVersion && file.Version == 0 {
		return nil, n.Errorf("the key \"version\" is missing; add the line \"version: %d\"", version)
	}
	j := &file.Job
	if readsFiles {
		err := attach(n.At("script"), &j.Script, &j.ScriptText, maxScriptBytes)
		if err == nil && j.Analysis == "circuit" {
			err = attach(n.At("file"), &j.File, &j.FileText, maxCircuitBytes)
		}
		if err != nil {
			return nil, err
		}
	}
	// An empty list would mean the default, which is everyone: not what its writer had in mind.
	for key, names := range map[string][]string{"parties": j.Parties, "recipients": j.Recipients} {
		if names != nil && len(names) == 0 {
			return nil, n.At(key).Errorf("%s: the list is empty; name some, or leave the key out to mean all members", key)
		}
	}
	err := j.Validate()
	if err == nil && j.Analysis == "circuit" {
		_, err = j.circuit()
	}
	if err != nil {
		if e, ok := errors.AsType[*keyError](err); ok {
			return nil, n.At(e.key, e.index).Errorf("%v", e)
		}
		return nil, err
	}
	return j, nil
}

// attach reads the file that a key names, unless its text is given.
func attach(key yamlfile.Node, name, text *string, maxBytes int64) (err error) {
	if *name == "" || *text != "" {
		return nil
	}
	if *text, err = key.ReadText(maxBytes); err == nil && *text == "" {
		return key.Errorf("%s is empty", *name)
	}
	*name = filepath.Base(*name) // Its folder is nobody else's business.
	return err
}
