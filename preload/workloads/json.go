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
		case err == nil, errors.Is(err, errNoKind), errors.Is(err, errDuplicateKey):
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
	d := document{object: object{}}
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
			err = r.Decode(&value)
		}
		if err != nil {
			return document{}, err
		}
		d.object[key] = value
	}
	_, err = r.Token()
	return d, err
}

// items checks an array's syntax, and keeps only where each item lies in the text.
func (r jsonReader) items() (items []func() (any, error), err error) {
	if _, err := r.Token(); err != nil {
		return nil, err
	}
	var raw json.RawMessage
	for r.More() {
		if err := r.Decode(&raw); err != nil {
			return nil, err
		}
		end := int(r.InputOffset())
		item := r.text[end-len(raw) : end]
		items = append(items, func() (value any, err error) {
			err = json.Unmarshal([]byte(item), &value)
			return value, err
		})
	}
	_, err = r.Token()
	return items, err
}
