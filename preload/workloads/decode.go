package workloads

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/yamlerr"
)

// documentReader returns the next document of a file, nil for an empty one, and then io.EOF.
type documentReader func() (*object, error)

var errDuplicateKey = errors.New("a key is given twice, as happens when two outputs are joined without '---'")

// decodeObjects reads every document of a file. As for kubectl, a file that starts with "{"
// is JSON and any other is YAML. The YAML parser cannot serve for both: it refuses JSON
// documents that follow each other without "---", and it builds a tree of the whole dump
// in memory where the JSON decoder skips the fields that are not wanted.
func decodeObjects(text string) ([]object, error) {
	next := yamlDocuments(text)
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		next = jsonDocuments(text)
	}
	var objects []object
	for number := 1; ; number++ {
		o, err := next()
		switch {
		case errors.Is(err, io.EOF) && len(objects) == 0:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("document %d: %w", number, err)
		case o == nil:
		case o.Kind == "":
			// kubectl writes a list's kind after its items, so this also catches a truncated file.
			return nil, fmt.Errorf(`document %d has no "kind", so it is cut short or is not a Kubernetes object`, number)
		default:
			objects = append(objects, *o)
		}
	}
}

func jsonDocuments(text string) documentReader {
	decoder := json.NewDecoder(strings.NewReader(text))
	return func() (o *object, err error) {
		if err = decoder.Decode(&o); err == nil || isFieldTypeError(err) {
			return o, nil
		}
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
}

// isFieldTypeError reports a field whose type is not the one in a pod. Custom resources reuse
// these field names for other things, and the decoder still fills in the remaining fields.
func isFieldTypeError(err error) bool {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	return ok && mismatch.Field != ""
}

func yamlDocuments(text string) documentReader {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	return func() (o *object, err error) {
		err = decoder.Decode(&o)
		// The library reports a duplicate key and a field of another type with the same error type.
		_, mismatch := errors.AsType[*yaml.TypeError](err)
		switch {
		case err == nil, errors.Is(err, io.EOF):
			return o, err
		case !mismatch:
			return nil, yamlerr.Wrap(err)
		case strings.Contains(err.Error(), "already defined"):
			return nil, errDuplicateKey
		case o == nil:
			return &object{}, nil
		}
		return o, nil
	}
}
