// Package compat is the gate that keeps the promises of docs/compatibility.md.
//
// The tests with the build tag "compat" take each released commit out of git, build its programs
// and compare them with the tree's; each such file checks one promise. The other files hold the
// comparisons, which have tests of their own that need only Go.
package compat
