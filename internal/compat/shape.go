package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// addShape records every key in a stream of JSON documents, with the JSON type of its value. The
// elements of an array share one path.
func (f facts) addShape(name string, stream []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(stream))
	for {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		f.addValue(name+": JSON $", document)
	}
}

func (f facts) addValue(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		f[path] = "object"
		for key, member := range value {
			f.addValue(path+"."+key, member)
		}
	case []any:
		f[path] = "array"
		for _, element := range value {
			f.addValue(path+"[]", element)
		}
	case string:
		f[path] = "string"
	case float64:
		f[path] = "number"
	case bool:
		f[path] = "boolean"
	case nil:
		if _, typed := f[path]; !typed {
			f[path] = anyValue
		}
	}
}
