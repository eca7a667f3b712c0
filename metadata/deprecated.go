package metadata

import (
	"io"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/yamlerr"
)

// Limits that the parsers enforce.
//
// Deprecated: Test a parser's error for ErrTooLarge instead.
const (
	MaxBundleEntries  = maxBundleEntries
	MaxImageListNames = maxImageListNames
	MaxReleaseValues  = maxReleaseValues
	MaxReleaseDepth   = maxReleaseDepth
)

// DecodeText returns data as UTF-8 with "\n" line ends, however an editor or Windows saved
// it: UTF-8, UTF-16 or UTF-32, with a byte order mark or none, or Windows-1252. It changes
// invisible characters, so it is not for passwords.
//
// Deprecated: The parsers of this package decode their own input. For other text, use
// golang.org/x/text/encoding.
func DecodeText(data []byte) (string, error) { return textfile.Decode(data) }

// ReadText reads at most limit bytes and decodes them as DecodeText does. Longer input
// gives ErrTooLarge.
//
// Deprecated: See DecodeText.
func ReadText(r io.Reader, limit int64) (string, error) { return textfile.Read(r, limit) }

// ExplainYAMLError puts a YAML parser's error on one line, with advice on the usual slips.
//
// Deprecated: The parsers of this package explain their own errors.
func ExplainYAMLError(_ string, err error) error { return yamlerr.Wrap(err) }

// Rancher is the version of the embedded Rancher.
//
// Deprecated: Use Get("rancher").
func (r Release) Rancher() string { return r.Get("rancher") }

// KubeVirt is the KubeVirt version.
//
// Deprecated: Use Get("kubevirt").
func (r Release) KubeVirt() string { return r.Get("kubevirt") }

// MonitoringChart is the version of the monitoring chart.
//
// Deprecated: Use Get("monitoringChart").
func (r Release) MonitoringChart() string { return r.Get("monitoringChart") }

// LoggingChart is the version of the logging chart.
//
// Deprecated: Use Get("loggingChart").
func (r Release) LoggingChart() string { return r.Get("loggingChart") }
