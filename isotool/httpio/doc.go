// Package httpio is the HTTP layer under every download: a client that detects stalls and
// confines credentials, the rule for what is retried, and a reader that resumes a broken transfer.
package httpio
