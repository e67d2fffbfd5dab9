# What Kubernetes holds for a running server with no host port. In a cluster the
# agent's --assign-ports writes postern.dev/port, and Agones the status.
apiVersion: agones.dev/v1
kind: GameServer
metadata:
  name: openttd
  annotations:
    postern.dev/target-port: 3979/tcp
    postern.dev/port: "20001"
spec:
  template:
    spec:
      containers:
        - {name: game, image: registry.example/openttd}
status:
  state: Allocated
  address: 127.0.0.1
  addresses:
    - {type: PodIP, address: 127.0.0.2}
