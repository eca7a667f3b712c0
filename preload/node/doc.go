// Package node carries out package preload's decisions on a node, through containerd's own
// client. It is empty on systems other than Linux.
//
// Every operation can be killed at any moment and run again. That follows from the order
// of the writes: layers and config, then the manifest, then the ID, then the tag, all under
// a lease; a staged archive only after its images, and its list last. Removal takes the tag
// last, since the tag is how the next run finds the image.
package node
