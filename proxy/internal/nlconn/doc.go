// Package nlconn makes the netlink requests that package netlink cannot make, or whose answers
// it reads only in part. It is empty on systems other than Linux.
package nlconn
