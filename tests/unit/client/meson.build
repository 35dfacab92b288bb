uses = ['client/fleet', 'client/formats', 'client/view', 'common']
tests = {
  'comparison': [],
  'timeline': [],
  'rendering': [],
  'series': [],
  'backlog': [],
  'scraped-profile': [],
  'view': [],
}
