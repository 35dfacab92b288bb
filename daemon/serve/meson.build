layer_sources = files(
  'closeup.c', 'http.c', 'listener.c', 'questions.c', 'route-closeup.c', 'route-history.c', 'route-status.c',
  'server.c',
)
layer_needs = []
