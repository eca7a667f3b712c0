package main

// advice returns the next step for a library's error, in terms of this program's flags and verbs.
func advice(err error) string {
	switch {
	}
	return ""
}
