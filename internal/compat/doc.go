// Package compat is the gate that keeps the promises of docs/compatibility.md.
//
// The tests with the build tag "compat" take each released commit out of git, build its programs
// and compare them with the tree's. All but the test of the Go API also need the tag "integration".
// The files that are not tests hold the comparisons, whose own tests need only Go.
package compat
