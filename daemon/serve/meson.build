layer_sources = files(
  'answer.c', 'clients.c', 'closeup.c', 'http.c', 'listener.c', 'questions.c', 'route-closeup.c',
  'route-history.c', 'route-reload.c', 'route-status.c', 'server.c', 'watches.c',
)
layer_needs = []
