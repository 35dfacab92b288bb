# frozen_string_literal: true

# A small Sinatra application, as people write them: routes, templates, Markdown, JSON, and some logic of its own.

require 'json'
require 'kramdown'
require 'sinatra/base'

PAGE = '<ul><% items.each do |item| %><li><%= item.name.capitalize %>: <%= item.gross %></li><% end %></ul><%= terms %>'
TERMS = "# Terms\n\nWe ship *within* **two days**. See [the details](/terms).\n\n- No returns\n- `No` refunds\n"

Item = Struct.new(:name, :cents, :amount) do
  def gross
    format('%.2f', cents * amount * 0.0119)
  end
end

class Shop < Sinatra::Base
  template(:page) { PAGE }

  def load_items(seed)
    chance = Random.new(seed)
    Array.new(40) { |i| Item.new("item number #{i}", chance.rand(10_000), chance.rand(1..8)) }
  end

  get '/cart/:number' do
    items = load_items(params[:number].to_i).sort_by(&:cents)
    page = erb(:page, locals: { items: items, terms: Kramdown::Document.new(TERMS).to_html })
    JSON.generate(page: page, items: items.map(&:to_h))
  end
end

run Shop
