// Package compare opens releases and compares them: with each other (Diff, CleanupList) or with
// a cluster's version and workloads (Check). The rules themselves are in package preload.
//
// Its functions take locations. A location is anything that isotool.Open takes, the URL of a
// repo, or the path or URL of a list file with one image name on each line.
package compare
