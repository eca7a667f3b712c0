package workloads

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// jsonReader reads a document field by field, so that the decoder never buffers a whole list.
type jsonReader struct {
	*json.Decoder
	text string
}

// jsonDocuments returns a function that gives the next document, and at last io.EOF.
func jsonDocuments(text string) func() (document, error) {
	r := jsonReader{json.NewDecoder(strings.NewReader(text)), text}
	return func() (document, error) {
		if strings.TrimSpace(r.rest()) == "" {
			return document{}, io.EOF
		}
		d, err := r.document()
		switch {
		case err == nil, errors.Is(err, errNoKind), errors.Is(err, errDuplicateKey), errors.Is(err, errTooMany):
			return d, err
		case errors.Is(err, io.EOF):
			err = io.ErrUnexpectedEOF
		}
		return document{}, fmt.Errorf("not valid JSON: %w", err)
	}
}

func (r jsonReader) rest() string { return r.text[r.InputOffset():] }

func (r jsonReader) document() (document, error) {
	first, err := r.Token()
	if err != nil {
		return document{}, err
	}
	if first != json.Delim('{') {
		return document{}, errNoKind
	}
	d := document{object: object{}, decode: func(each item) (any, error) { return decodeJSON(each.text) }}
	var values valueCount
	for r.More() {
		token, err := r.Token()
		if err != nil {
			return document{}, err
		}
		key, _ := token.(string)
		if _, twice := d.object[key]; twice {
			return document{}, errDuplicateKey
		}
		var value any
		if key == "items" && strings.HasPrefix(strings.TrimLeft(r.rest(), ": \t\n"), "[") {
			d.items, err = r.items()
		} else {
			value, err = r.value(&values)
		}
		if err != nil {
			return document{}, err
		}
		d.object[key] = value
	}
	_, err = r.Token()
	return d, err
}

// value decodes the next value, unless that makes its object too large.
func (r jsonReader) value(values *valueCount) (any, error) {
	text, err := r.skip()
	if err != nil {
		return nil, err
	}
	if err := values.add(text); err != nil {
		return nil, err
	}
	return decodeJSON(text)
}

// items checks an array's syntax, and keeps only where each item lies in the text.
func (r jsonReader) items() (items []item, err error) {
	if _, err := r.Token(); err != nil {
		return nil, err
	}
	for r.More() {
		if len(items) == maxObjects {
			return nil, errTooMany
		}
		text, err := r.skip()
		if err != nil {
			return nil, err
		}
		items = append(items, item{text: text})
	}
	_, err = r.Token()
	return items, err
}

// skip checks the syntax of the next value, and returns its text.
func (r jsonReader) skip() (string, error) {
	var length jsonLength
	if err := r.Decode(&length); err != nil {
		return "", err
	}
	end := int(r.InputOffset())
	return r.text[end-int(length) : end], nil
}

// jsonLength takes only the length of a value, where a json.RawMessage would copy it.
type jsonLength int

func (n *jsonLength) UnmarshalJSON(text []byte) error {
	*n = jsonLength(len(text))
	return nil
}

func decodeJSON(text string) (value any, err error) {
	err = json.Unmarshal([]byte(text), &value)
	return value, err
}
