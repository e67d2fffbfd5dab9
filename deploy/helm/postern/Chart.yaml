apiVersion: v2
name: postern
description: Edge proxies and their agent, the one public door of a private Agones cluster
type: application
version: 0.1.0
# The first with UDP and TCP on one load balancer.
kubeVersion: ">=1.26.0-0"
