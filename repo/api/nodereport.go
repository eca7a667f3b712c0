package api

import (
	"encoding/json"
	"strings"
)

// MaxNodeReportSize keeps a NodeReport within a container's termination message.
const MaxNodeReportSize = 4000

// NodeReport is the summary that preload, audit and cleanup write to --report, on failure too.
type NodeReport struct {
	// Verb is "preload", "unpin", "undo", "audit" or "cleanup".
	Verb   string `json:"verb"`
	DryRun bool   `json:"dryRun,omitempty"`
	// OK matches exit code 0.
	OK bool `json:"ok"`
	// Message is one line for the operator: what was done, or the cause and the next step.
	Message string `json:"message"`
	// Images counts the images looked at; Changed, those loaded, released or removed.
	Images       int   `json:"images"`
	Changed      int   `json:"changed"`
	BytesFetched int64 `json:"bytesFetched,omitempty"`
	BytesReused  int64 `json:"bytesReused,omitempty"`
	BytesFreed   int64 `json:"bytesFreed,omitempty"`
	// Disk is set by preload once it has a plan.
	Disk *Disk `json:"disk,omitempty"`
	// Faults counts the images that are missing or could not be removed, and the damaged
	// archives. Faulty names as many of them as fit.
	Faults int      `json:"faults,omitempty"`
	Faulty []string `json:"faulty,omitempty"`
	// LayersHashed is true when a preload or an audit hashed every layer that the release relies on.
	LayersHashed bool `json:"layersHashed"`
	// UnpackedOnly counts the images that an audit found to lack layers, but able to run.
	UnpackedOnly int `json:"unpackedOnly,omitempty"`
	// LostPins counts the pins that an audit found lost, or that a preload set again.
	LostPins int `json:"lostPins,omitempty"`
	// OutlivedPins counts our pins for releases that the node has reached or passed.
	OutlivedPins int `json:"outlivedPins,omitempty"`
	// ArchivesChecked is true when an audit looked at the staged archives and their lists.
	ArchivesChecked bool `json:"archivesChecked,omitempty"`
	MissingArchives int  `json:"missingArchives,omitempty"`
	DamagedArchives int  `json:"damagedArchives,omitempty"`
	// Restored, Released, Unstaged and Kept count the lists of those names in an UndoResult.
	Restored int `json:"restored,omitempty"`
	Released int `json:"released,omitempty"`
	Unstaged int `json:"unstaged,omitempty"`
	Kept     int `json:"kept,omitempty"`
}

// Encode returns the report as JSON of at most MaxNodeReportSize bytes. It drops names
// from Faulty, then the end of Message, to get there.
func (r NodeReport) Encode() ([]byte, error) {
	for {
		data, err := json.Marshal(r)
		switch {
		case err != nil || len(data) <= MaxNodeReportSize:
			return data, err
		case len(r.Faulty) > 0:
			r.Faulty = r.Faulty[:len(r.Faulty)*3/4]
		case r.Message != "":
			r.Message = strings.ToValidUTF8(r.Message[:len(r.Message)*3/4], "")
		default:
			return data, nil
		}
	}
}
