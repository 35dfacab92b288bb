sources = files(
  'draw-flame.c',
  'draw-listing.c',
  'draw-strip.c',
  'draw.c',
  'flame.c',
  'keys.c',
  'listing.c',
  'pages.c',
  'paint.c',
  'prompt.c',
  'run.c',
  'save.c',
  'snapshot.c',
  'trail.c',
  'view.c',
  'window.c',
)
uses = ['client/analysis', 'client/connection', 'client/formats', 'client/query', 'client/terminal', 'common']
libraries = [libm, libncurses, threads]
