package main

import (
	"encoding/json"
	"io"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
)

// maxReportSize is far above what fits in a termination message, which every report does.
const maxReportSize = 64 << 10

// reportOutput is what --report writes. Scripts use one file for several verbs, so each verb may
// replace the report of any other.
var reportOutput = outfile.Kind{Name: "a report that isotool wrote", Recognize: func(file *io.SectionReader) bool {
	var keys struct {
		Verb, Actual, Message *string
		OK, Matched           *bool
	}
	data, err := textfile.ReadBytes(file, maxReportSize)
	if err != nil || json.Unmarshal(data, &keys) != nil || keys.Message == nil {
		return false
	}
	return keys.Verb != nil && keys.OK != nil || keys.Actual != nil && keys.Matched != nil
}}
