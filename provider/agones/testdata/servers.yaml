kind: GameServer
metadata: {namespace: games, name: arena}
spec:
  ports: [{containerPort: 7654, hostPort: 7001}]
status:
  state: Allocated
  address: node.example
  addresses: [{type: InternalIP, address: 10.0.0.4}]
