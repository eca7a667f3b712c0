// Package node carries out package preload's decisions on a node, through containerd's own
// client. On systems other than Linux it holds only its errors.
//
// Every operation can be killed at any moment and run again. That follows from the order
// of the writes: layers and config, then the manifest, then the ID, then the tag, all under
// a lease. A staged archive is placed only after its images, and its list after that. Each new name
// and file is recorded before it is written, and an undo forgets it only once it is gone. A cleanup
// removes the tag last, since the tag is how the next run finds the image.
package node
