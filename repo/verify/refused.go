package verify

import (
	"errors"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/splitfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Refused turns an error of isotool.Open into a report, if it is a verdict on the image called
// name and not a failure to reach it.
func Refused(name string, opts Options, err error) (report api.VerifyReport, isVerdict bool) {
	for _, verdict := range []error{isotool.ErrNotISO, isotool.ErrTruncated, isotool.ErrDamaged, isotool.ErrUnsupported} {
		isVerdict = isVerdict || errors.Is(err, verdict)
	}
	if !isVerdict {
		return api.VerifyReport{}, false
	}
	fault := api.Finding{File: name, Problem: err.Error(), Advice: adviceForCopy(name, adviceDownload)}
	var refusal interface {
		Problem() string
		Advice() string
	}
	if errors.As(err, &refusal) {
		fault.Problem = refusal.Problem()
		if errors.Is(err, isotool.ErrMissingPart) {
			fault.Advice = sentence(refusal.Advice())
		}
	}
	checksum := api.ChecksumReport{Expected: strings.ToLower(opts.SHA512), Message: "Nothing was hashed, so authenticity was not checked."}
	return api.VerifyReport{Checksum: checksum, Faults: []api.Finding{fault}, Warnings: []api.Finding{}}, true
}

// adviceForCopy puts the cheaper cure first if the ISO called name is in parts.
func adviceForCopy(name, advice string) string {
	if splitfile.HasNeighbour(name) {
		return "Check that the parts are in their order and all of one ISO. If they are: " + advice
	}
	return advice
}

func sentence(advice string) string { return strings.ToUpper(advice[:1]) + advice[1:] + "." }
