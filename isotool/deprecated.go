package isotool

import "github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"

// RedactURL drops a URL's credentials, query and fragment, even if it is malformed.
//
// Deprecated: Use httpio.RedactURL.
func RedactURL(location string) string { return httpio.RedactURL(location) }
